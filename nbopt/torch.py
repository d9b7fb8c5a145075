"""A CRF layer and a tail loss for PyTorch. Importing this module needs the ``torch`` extra.

References
----------
Ye, Lee, Chieu and Wu, "Conditional random fields with high-order features for sequence labeling", NIPS 2009.

Soma and Yoshida, "Statistical learning with conditional value at risk", 2020.
"""

from nbopt._core.exports import publish
from nbopt._impl.torch.crf import CRF
from nbopt._impl.torch.tail import cvar

__all__ = ["CRF", "cvar"]

publish(globals())
