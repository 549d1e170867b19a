/* plugin.c: built twice with the same code addresses but frames of another size, so that one plugin's unwind rule is
 * wrong for the other. */
void plugin_call(void (*callback)(void))
{
    volatile char frame[PLUGIN_FRAME_BYTES];
    frame[0] = 1;
    callback();
    frame[1] = frame[0];
}
