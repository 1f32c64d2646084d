"""The hospital, the edge aggregator, the coordinator, and the protocol between them."""
