"""Works out what is known of the actions before any of them runs.

`compiler` turns the settings into actions, and `inputs` gives each its input schema. `resolver` tells what each step
calls, `schema_check` holds its arguments against that tool, and `definitions` describes an action to the model.
"""
