"""What stands around any decoder: the reranker and the ensemble."""
