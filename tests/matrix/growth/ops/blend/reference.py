def blend(codes, totals, seeds, eights, mode, seed, limit, gain, extra):
    totals += codes * (gain if mode == "add" else -gain)
    if extra is not None:
        totals += extra
    if limit is not None:
        totals.clamp_(max=limit)
    seeds.fill_(seed)
