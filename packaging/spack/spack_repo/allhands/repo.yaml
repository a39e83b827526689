repo:
  namespace: allhands
  api: v2.0
