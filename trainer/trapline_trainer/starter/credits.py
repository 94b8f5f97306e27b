"""Whose work the starter is made from."""

from trapline_edge.bundle.manifest import Credit

LICENCE = "Apache-2.0"

MEGADETECTOR_LITE = Credit(
    title="MegadetectorLite (base weights; YOLOX-tiny, distilled from MegaDetector)",
    authors="DrivenData, in zamba",
    licence="MIT",
)
TRAINING = (
    Credit(
        title="Missouri Camera Traps",
        authors="Zhang, He, Cao and Cao 2016",
        licence="CDLA-Permissive-1.0",
    ),
    Credit(
        title="Caltech Camera Traps",
        authors="Beery, Van Horn and Perona 2018",
        licence="CDLA-Permissive-1.0",
    ),
    Credit(
        title="French Jura camera-trap frames",
        authors="Gimenez et al. 2022, Computo, with the French Office for Biodiversity",
        licence="CC BY 4.0",
    ),
    Credit(
        title="North American Camera Trap Images (thresholds only)",
        authors="Tabak et al. 2019",
        licence="CDLA-Permissive-1.0",
    ),
    Credit(
        title="facebook/detr-resnet-50 (teacher for boxes on people and vehicles)",
        authors="Carion et al. 2020",
        licence="Apache-2.0",
    ),
)
