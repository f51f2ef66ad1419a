"""Pictures of neighbours, in matplotlib.

Each function draws on the axes that it is given, or else in a new pyplot figure, and returns them.
"""

from nearkin.plot.cells import tree_cells
from nearkin.plot.curves import k_curve, outlier_cut
from nearkin.plot.maps import class_map, neighbors
from nearkin.plot.regions import decision_regions

__all__ = ["class_map", "decision_regions", "k_curve", "neighbors", "outlier_cut", "tree_cells"]
