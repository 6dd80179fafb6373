"""The real runtime and a real store on virtual time, with every timer and message held back."""
