/*
 * Weft's own commands, each of which is in the file of its name. Each function takes the
 * NULL-terminated arguments after the command's name, and returns the exit status.
 */
#pragma once

int record_run(char **args);
int watch_run(char **args);
int stat_run(char **args);
int view_run(char **args);
int report_run(char **args);
int events_run(char **args);
int doctor_run(char **args);
int export_run(char **args);
int run_run(char **args);
int recover_run(char **args);
