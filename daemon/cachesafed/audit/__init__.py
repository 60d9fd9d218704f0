"""The prefix audit: compares each request with the session's previous one, to name what broke the cache."""
