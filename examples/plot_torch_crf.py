"""
A high-order CRF on a neural encoder
====================================

The labels here spell words from a small lexicon, and each is seen through noise. A small convolutional
encoder scores them, and a CRF layer on top is trained with it. With the lexicon's longer strings as patterns,
the layer corrects errors that pairs of labels cannot.
"""

# %%
# Sequences differ in length, so they are padded, and a mask marks the real positions.
import matplotlib.pyplot as plt
import torch
from torch import nn

from nbopt.torch import CRF

torch.manual_seed(0)
N_LABELS, N_WORDS, WORD_LENGTH = 6, 8, 5
lexicon = torch.randint(N_LABELS, (N_WORDS, WORD_LENGTH))


def sample(n_sequences):
    labels = lexicon[torch.randint(N_WORDS, (n_sequences, 4))].flatten(1)
    mask = torch.arange(labels.shape[1]) < WORD_LENGTH * torch.randint(2, 5, (n_sequences, 1))
    return torch.eye(N_LABELS)[labels] + 0.6 * torch.randn(*labels.shape, N_LABELS), labels, mask


def accuracy(encoder, crf, inputs, labels, mask):
    with torch.no_grad():
        decoded = crf.decode(encoder(inputs.mT).mT, mask)
    return 100 * (torch.tensor([label for each in decoded for label in each]) == labels[mask]).float().mean()


# %%
# The sparse layer gets a weight for each string of two to five labels within a word.
strings = {
    tuple(word[start : start + length])
    for word in lexicon.tolist()
    for length in range(2, WORD_LENGTH + 1)
    for start in range(WORD_LENGTH + 1 - length)
}
layers = {
    "no patterns": CRF(N_LABELS, order=0),
    "all pairs": CRF(N_LABELS),
    "the lexicon's strings": CRF(N_LABELS, patterns=strings),
}

test, steps = sample(300), range(0, 151, 10)
figure, axes = plt.subplots(layout="constrained")
for name, crf in layers.items():
    encoder = nn.Sequential(nn.Conv1d(N_LABELS, 16, 3, padding=1), nn.ReLU(), nn.Conv1d(16, N_LABELS, 1))
    optimizer, curve = torch.optim.Adam([*encoder.parameters(), *crf.parameters()], lr=0.03), []
    for step in range(steps.stop):
        if step in steps:
            curve.append(accuracy(encoder, crf, *test))
        inputs, labels, mask = sample(32)
        optimizer.zero_grad()
        (-crf(encoder(inputs.mT).mT, labels, mask).mean()).backward()
        optimizer.step()
    axes.plot(steps, curve, label=name)
    print(f"{name}: {len(crf.patterns)} patterns, {curve[-1]:.1f}% right")
axes.set(xlabel="training step", ylabel="test accuracy, %")
axes.legend()
plt.show()
