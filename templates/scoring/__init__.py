"""The log-probabilities of many candidates, decoded as a trie."""
