// What the programs that print schedules share. Each line of standard input is a question, a GPU
// and some numbers, and each line of output is the answer as a JSON object.
#pragma once

#include <cstdint>
#include <iostream>
#include <string>

#include "platforms/nvidia/gpu.h"

inline int64_t next_number() {
  int64_t number = 0;
  std::cin >> number;
  return number;
}

inline void print(const char* name, int64_t value) {
  std::cout << ", \"" << name << "\": " << value;
}

inline void print_text(const char* name, const std::string& text) {
  std::cout << ", \"" << name << "\": \"" << text << '"';
}

// `answer` reads the question's numbers itself.
template <class Answer>
void answer_questions(Answer answer) {
  std::string question;
  int multiprocessors;
  bool is_hopper;
  while (std::cin >> question >> multiprocessors >> is_hopper) {
    std::cout << "{\"question\": \"" << question << '"';
    answer(question,
           opyard::nvidia::Gpu{multiprocessors, /*overlaps_launches=*/is_hopper, is_hopper});
    std::cout << "}\n";
  }
}
