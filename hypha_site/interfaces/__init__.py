"""Other programs' protocols, served on the event loop: event streams, Chat Completions and MCP."""
