"""Accessors for the text in a matplotlib plot."""


def render_texts(ax):
    """Render the figure of `ax`, and return the nonempty text artists of `ax`."""
    ax.figure.canvas.draw()
    return [text for text in ax.texts if text.get_text()]


def get_legend_labels(ax):
    """Return the labels in the legend of `ax`."""
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_bar_heights(ax):
    """Return the heights of the bars of `ax`, from left to right."""
    return [bar.get_height() for bar in sorted(ax.patches, key=lambda bar: bar.get_x())]
