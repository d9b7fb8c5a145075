"""
What a network looks at in a photograph
=======================================

The experiment of Hara, Ikeno, Soma and Maehara, on ResNet-50 in place of their VGG16. Each 8 x 8 patch of
each channel may move by 0.1, and the heat map shows the patches that cannot without changing the class.

This example needs ``pip install ".[plot,imagenet]"``. It downloads ``microsoft/resnet-50`` (100 MB) from the
Hugging Face Hub and takes a few minutes on a CPU, so the manual shows it without running it.
"""

# %%
import matplotlib.pyplot as plt
import torch
from skimage import data, transform
from transformers import AutoModelForImageClassification

from nbopt import plot
from nbopt.invariance import explain, masking_curve


class OnPixels(torch.nn.Module):
    """The network behind its normalisation, so that moves are measured in pixel values from 0 to 1."""

    def __init__(self, network):
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225])[:, None, None])

    def forward(self, pixels):
        return self.network((pixels - self.mean) / self.std).logits


network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
model = OnPixels(network)
photograph = transform.resize(data.chelsea()[:, 75:375], (224, 224))
x = photograph.transpose(2, 0, 1)

# %%
# The published settings guard against all 999 other classes, which takes over an hour. The ten nearest make
# the answer approximate, and the result says so. Their penalty is so low that the box leans on its slack.
found = explain(model, x, preset="published", n_rivals=10, random_state=0, progress=True)
print(f"approximate: {found.approximate}, slack: {found.slack:.0f}")

curve = masking_curve(model, x, found, fill=0.5, n_steps=10, random_state=0)
print(f"greying the lowest scores first, the class changes at {curve.fractions[curve.changed.argmax()]:.0%}")

# %%
# Most patches may not move at all, and so share the top published score. The default score tells them apart.
default = explain(model, x, delta=0.1, patch_size=8, random_state=0, progress=True)
figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
axes[0].imshow(photograph)
axes[0].set_title(network.config.id2label[found.label])
axes[0].set_axis_off()
for ax, name, each in zip(axes[1:], ["published", "default"], [found, default], strict=True):
    plot.heat_map(each.scores, image=photograph, ax=ax).set_title(name)
plt.show()
