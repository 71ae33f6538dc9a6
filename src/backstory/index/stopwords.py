"""English words that say nothing about a question's subject."""

STOPWORDS = frozenset(
    """a about am an and are as at be been being but by can could did do does for from had has have
    having he her him his how i if in into is it its me my of on or our s she should so t than that
    the their them then there these they this those to was we were what when where which who whom
    why will with would you your""".split()
) | {"don t", "didn t", "doesn t", "isn t", "can t"}
