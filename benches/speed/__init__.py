"""Times factorflow beside PyTorch. The command is `python -m benches.speed`."""
