def blend(codes, totals, seeds, eights, action, seed, limit, gain, extra):
    totals += codes.float() * (gain if action == "add" else -gain)
    if extra is not None:
        totals += extra
    if limit is not None:
        totals.clamp_(max=limit)
    seeds.fill_(seed)
