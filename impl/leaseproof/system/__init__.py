"""What the runtime needs from its process: a clock, timers, futures and signal safety."""
