"""The messages that open nothing by themselves. A channel counts every other one as an opening.

Each is random, encrypted, or under a fresh uniform mask. Where several add up to an opening, as in
a secure sum or a lookup, the call that makes it tells the channel with `count_opening`.
"""

MASKED = frozenset(
    {
        # Public randomness and key agreement
        *("nonce", "mask key", "base offer", "base choice"),
        # Oblivious transfers, and what is built on them
        *("corrections", "tree sums", "choice flips", "lookup flips", "lookup table", "psi tags"),
        # The equality test
        *("blinded once", "blinded twice"),
        # Encrypted products
        *("hint", "keys", "ciphertext", "early ciphertext"),
        # Arithmetic on shares
        *("and", "masked bits", "masked values", "masked factors"),
        *("masked columns", "masked operand"),
        # A dealer's randomness
        *("dealt key", "correction"),
        # The two legs of a secure sum
        *("masked part", "sum of parts"),
        # The link's own timing
        "ping",
        # A salted hash
        "audit head",
    }
)
