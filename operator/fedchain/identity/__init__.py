"""The consortium's certificate authority and its members' credentials."""
