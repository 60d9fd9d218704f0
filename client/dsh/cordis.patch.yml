- insert:
    - id: cachesafe
      name: cachesafe
