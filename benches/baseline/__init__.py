"""factorflow's networks in PyTorch. Maps are `[batch, channels, height, width]`; names are factorflow's."""
