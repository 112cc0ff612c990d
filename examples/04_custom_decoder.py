"""A decoder of your own: each patch votes, and a learned gate says how much its vote counts."""

from torch import nn

import geosurf as gs


@gs.register_head("gated-vote")
class GatedVote(gs.Head):
    """Attention-weighted votes of the patches."""

    def __init__(self, layout, num_outputs, hidden=16):
        super().__init__(layout, num_outputs)
        self.vote = nn.Linear(layout.width, num_outputs)
        self.gate = nn.Sequential(nn.Linear(layout.width, hidden), nn.Tanh(), nn.Linear(hidden, 1))

    def votes(self, tokens):
        return self.gate(tokens.local).softmax(dim=1) * self.vote(tokens.local)

    def forward(self, tokens):
        return self.votes(tokens).sum(dim=1)

    def evidence(self, tokens, target):
        votes = self.votes(tokens)[..., target]
        return gs.Evidence(votes, remainder=votes.new_zeros(len(votes)))


gs.check_head(GatedVote)

cohort = gs.simulate({"CN": 40, "AD": 40}, order=3, effect=3).cohort
training, new = cohort[::2], cohort[1::2]
clf = gs.SurfaceClassifier(backbone="sit", head="gated-vote", width=32, depth=1, max_epochs=30)
clf.fit(training, "diagnosis")
print(f"Balanced accuracy on new simulated people: {clf.score(new, 'diagnosis'):.2f}")
print("A map of evidence for each:", clf.explain(new).maps.shape)
