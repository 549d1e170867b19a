# Starts the engine, makes a few nodes and quits.
extends SceneTree

func _idle(_delta):
	for i in range(50):
		var node = Node2D.new()
		node.name = "node_%d" % i
		root.add_child(node)
	quit()
