"""Hyperledger Fabric: the Gateway client, and what it takes to bring up a network with only its peer and orderer."""
