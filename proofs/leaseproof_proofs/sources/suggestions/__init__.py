"""How a protocol chooses round, safe timings that ask the store as seldom as they may."""
