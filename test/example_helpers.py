"""A washer, and two variants of it that differ only in their edges."""

import cv2

from pixtrack_ros.sim.rig import Layout, Placement, Rig

LEFT, RIGHT = Placement(79.5, 99.5), Placement(220, 140)
BOX = "40,60,80,80"


class WasherImages:
    def __init__(self):
        self._rig = Rig("washer", "plain", size=(320, 240))

    def render_nominal(self, part=LEFT, **layout):
        """`part` is None for an empty image."""
        return self._rig.render(Layout(part, **layout))

    def render_wide_bore(self, part=RIGHT):
        """The target rejects this piece, unless it is a sample."""
        return self._rig.render(Layout(None, similar=part))

    def render_marked(self, part=LEFT):
        """This piece has a dark dot on its ring."""
        center = round(part.x), round(part.y) - 30
        return cv2.circle(self.render_nominal(part), center, 5, (30, 30, 30), -1)
