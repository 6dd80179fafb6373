"""The short timing that workers hold their leases with, and what it assumes."""

LEASE_MS = 2000
MARGIN_MS = 700
PAUSE_MS = 400
DRIFT = 0.001

TIMING_FILE = f"""\
[assume]
pause = "{PAUSE_MS}ms"
stop = "250ms"
clock_drift = "{DRIFT:.1%}"
store_latency = "100ms"
store_outage = "0ms"

[heartbeat]
lease = "{LEASE_MS}ms"
margin = "{MARGIN_MS}ms"
interval = "400ms"
retry_interval = "150ms"
attempt_timeout = "600ms"
"""
