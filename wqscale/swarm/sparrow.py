"""Our own sparrow search, whose moves are relative to birds and never to the origin."""

from itertools import count, islice

import numpy as np

from wqscale.swarm.plan import Plan, Steps


def sparrow(plan: Plan) -> Steps:
    space, rng = plan.space, plan.rng
    birds, size = plan.settings.birds or int(np.clip(plan.budget // 5, 4, 16)), len(space)
    strata = rng.permuted(np.tile(np.arange(birds), (size, 1)), axis=1).T
    flock = space.low + (strata + rng.random((birds, size))) / birds * (space.high - space.low)
    if plan.start is not None:
        flock[0] = space.position(plan.start)
    losses = yield flock
    for _ in islice(count(), plan.settings.iterations):
        best = np.argsort(losses, kind="stable")[:birds]
        flock, losses = flock[best], losses[best]
        one, other = rng.integers(birds, size=(2, birds))
        moved = flock[rng.integers(max(2, birds // 5), size=birds)] + 0.6 * (flock[one] - flock[other])
        moved[-1] = plan.uniform(1)
        moved = moved.clip(space.low, space.high)
        flock, losses = np.vstack([flock, moved]), np.r_[losses, (yield moved)]
