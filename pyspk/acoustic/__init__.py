"""The GMM-HMM recogniser: training, state tying, graphs, alignment and decoding."""
