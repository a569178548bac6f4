"""The worlds that agents face: the cave, the flight and the grid."""
