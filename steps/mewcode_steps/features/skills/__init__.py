"""Skills: folders of instructions that an agent loads when a task calls for them."""
