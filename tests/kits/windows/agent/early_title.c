/* Imports the early DLL, and then the engine, which imports the agent. */
__declspec(dllimport) void early_use(void);
__declspec(dllimport) void engine_run(void);

int main(void)
{
    early_use();
    engine_run();
    return 0;
}
