def descend(depth):
    return descend(depth + 1)  # fails


try:
    descend(0)
except RecursionError as error:
    deepest = error.__traceback__
    while deepest.tb_next:
        deepest = deepest.tb_next
    print(deepest.tb_frame.f_locals["depth"])
    raise
