"""From claims to findings, by search and by proof."""
