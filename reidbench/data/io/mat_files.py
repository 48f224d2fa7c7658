from reidbench.data.io.array_files import MatFile as MatFile  # moved
