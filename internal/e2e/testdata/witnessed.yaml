{id: witnessed, when: call.witnessed}
