"""The public methods of `Client`, in one class per subject."""
