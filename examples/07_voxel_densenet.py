"""The volumetric route: MONAI's 3-D DenseNet learns CN, AD and FTD, and its relevance becomes a table by region.

Needs ``pip install '.[volumes]'``. The grey-matter maps are simulated: six blocks of tissue in a 16³ grid.
"""

import nibabel as nib
import numpy as np
import torch
from monai.networks.nets import DenseNet

import geosurf as gs

segmentation = np.zeros((16, 16, 16), dtype=np.int16)
for (left, right), y, z in [((17, 53), 2, 2), ((1028, 2028), 9, 9), ((1011, 2011), 2, 9)]:
    segmentation[2:7, y : y + 5, z : z + 5], segmentation[9:14, y : y + 5, z : z + 5] = left, right
atrophied = {"CN": [], "AD": [17, 53], "FTD": [1028, 2028]}  # hippocampus; superior frontal cortex

random = np.random.default_rng(0)
labels = np.arange(120) % 3
tissue = np.stack([(segmentation > 0) * (1 - 0.4 * np.isin(segmentation, lost)) for lost in atrophied.values()])
grey = tissue[labels] * random.normal(1, 0.1, (len(labels), *segmentation.shape))
train, test = np.arange(96), np.arange(96, 120)
# Relevance is a share of the input, so zero should mean "as in the controls" and not "no tissue".
x = torch.tensor((grey - grey[train][labels[train] == 0].mean(axis=0))[:, None] / 0.1, dtype=torch.float32)

torch.manual_seed(0)
model = DenseNet(3, in_channels=1, out_channels=3, init_features=8, growth_rate=4, block_config=(2, 2), bn_size=2)
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-2)
for _ in range(60):
    batch = random.choice(train, 12, replace=False)
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(model(x[batch]), torch.tensor(labels[batch])).backward()
    optimiser.step()
accuracy = np.mean(model.eval()(x[test]).argmax(dim=1).numpy() == labels[test])
print(f"Held-out accuracy on simulated maps: {accuracy:.2f}")

affine = np.diag([8.0, 8.0, 8.0, 1.0])
nib.save(nib.Nifti1Image(segmentation, affine), "aparc+aseg.nii.gz")
for row, relevance in zip(test, gs.attribution.attribute_volumes(model, x[test], target=0, batch_size=8), strict=True):
    nib.save(nib.Nifti1Image(relevance, affine), f"sim-{row}_relevance.nii.gz")

scans = {f"sim-{row}": (f"sim-{row}_relevance.nii.gz", "aparc+aseg.nii.gz") for row in test}
table = gs.attribution.volume_relevance(scans, speaks_for="control")
gs.io.write_table(table.assign(held_out=True, simulated=True), "relevance.csv")  # for `geosurf analyze --relevance`

by_diagnosis = table.groupby(np.array(list(atrophied))[labels[test]]).mean()
for disease in ("AD", "FTD"):
    print(f"Most abnormal in simulated {disease}:", (by_diagnosis.loc[disease] - by_diagnosis.loc["CN"]).idxmin())
