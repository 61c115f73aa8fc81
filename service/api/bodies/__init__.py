"""From the bytes of a request's body to validated rows, in bounded time and memory."""
