"""A hold: its acquisition, its heartbeat, and the shells for threads and asyncio."""
