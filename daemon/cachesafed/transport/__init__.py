"""The socket server and the JSON-RPC layer. It contains no policy."""
