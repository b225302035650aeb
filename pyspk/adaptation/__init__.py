"""Speaker adaptation: ICA feature transforms, their smoothing, and MLLR."""
