"""Speaker adaptation: ICA feature transforms and their smoothing, fMLLR, MLLR and MAP."""
