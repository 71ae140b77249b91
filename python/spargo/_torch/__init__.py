"""What needs PyTorch. It is imported only once a tensor comes."""
