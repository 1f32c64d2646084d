"""The edge aggregator: one for each zone, serving every task. It keeps nothing that it cannot rebuild."""
