def scale(data):
    return data[0] * data[1]
