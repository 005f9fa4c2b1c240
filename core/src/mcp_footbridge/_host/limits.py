"""States how much the host may have in flight."""

MAX_REQUESTS = 10_000
MAX_REQUEST_BYTES = 256 * 1024 * 1024
TOO_MANY_REQUESTS = (
    f"The bridge has reached its limit of {MAX_REQUESTS:,} requests or {MAX_REQUEST_BYTES >> 20} MiB in flight. "
    "Nothing was sent. Try again when some have been answered."
)
