"""English words that say nothing about a question's subject."""

STOPWORDS = frozenset(
    """a about after again all also am an and any are as at be been before being but by can could
    did do does doing for from had has have having he her here hers him his how i if in into is it
    its just me my of on or our ours she should so some such than that the their them then there
    these they this those to too us very was we were what when where which while who whom whose
    why will with would you your""".split()
) | {"don t", "didn t", "doesn t", "isn t", "can t"}
