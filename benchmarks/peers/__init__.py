"""The same models, as the input of other checkers."""
