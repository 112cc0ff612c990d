"""Train X-SiT in a plain PyTorch loop, then evaluate, explain, report and export it like any other model."""

import torch
from torch.utils.data import DataLoader

import geosurf as gs

torch.manual_seed(0)
cohort = gs.simulate({"CN": 40, "AD": 40}, order=3, effect=2).cohort
train, test = next(gs.PersonSplit(4).split(cohort, cohort.table["diagnosis"]))
data = gs.CohortDataset(cohort[train], "diagnosis")

net = data.create_model("xsit", width=16, depth=1)
gs.prepare_network(net, data)
augment = gs.Augmentation(noise=0.3).on(net.surface)
optimiser = torch.optim.AdamW(net.parameters(), lr=3e-3)
for epoch in range(1, 16):
    for batch in DataLoader(data, batch_size=16, shuffle=True):
        maps, targets = augment(net.normalisation(batch.maps), batch.targets)
        loss = net.head.loss(net.decode(net.tokenise(maps)), targets, data.output_weights)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    if epoch % 5 == 0:
        gs.solve_head(net, data)  # each prototype becomes a real training patch

clf = gs.from_network(net, data, complete=True)
print(f"Balanced accuracy on simulated held-out people: {clf.score(cohort[test]):.2f}")
clf.explain(cohort[test]).save("own_explanations", overwrite=True)
gs.report.person_report(clf, cohort[test[0]]).save("own_person.html", overwrite=True)
clf.save("own_run", overwrite=True)
clf.export("own_model.pt2", overwrite=True)
print("Wrote own_explanations, own_person.html, own_run and own_model.pt2.")
