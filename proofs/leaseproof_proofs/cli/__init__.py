"""One module a command. Each has `run(options) -> Output`, and is imported only when used."""
